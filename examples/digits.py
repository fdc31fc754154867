"""Which segments of a display does a handwritten digit light?"""

from sklearn.model_selection import train_test_split

from labelsure import ConformalClassifier, metrics
from labelsure.datasets import load_digit_segments

data = load_digit_segments()
X, X_test, Y, Y_test = train_test_split(data.X, data.Y, random_state=0)
model = ConformalClassifier(random_state=0).fit(X, Y, label_names=data.label_names)

for significance in 0.1, 0.05, 0.01:
    regions = model.predict_regions(X_test, significance=significance)
    print(
        f"significance {significance}: coverage {metrics.coverage(regions, Y_test):.3f}, "
        f"{metrics.n_criterion(regions):.2f} of 128 label-sets per region, "
        f"{metrics.cut_share(regions):.0%} of rows cut"
    )
print(regions)
