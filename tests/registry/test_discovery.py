import pytest

from labelsure import PluginWarning, list_plugins, make_component
from labelsure._plugins import discovery
from labelsure_plugins import Euclidean, Mahalanobis

HOOK = """
from labelsure import hookimpl
from labelsure_plugins import Euclidean

@hookimpl
def {hook}():
    return {result}
"""


def offering(result, hook="labelsure_measures"):
    return HOOK.format(hook=hook, result=result)


@pytest.fixture
def install(tmp_path, monkeypatch, request):
    """Put a distribution with an entry point on the path, and start the registry afresh."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(discovery, "_registry", None)

    def install(name, source):
        module = f"{name}_{tmp_path.name}"
        (tmp_path / f"{module}.py").write_text(source)
        info = tmp_path / f"{name}-1.2.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.2\n")
        (info / "entry_points.txt").write_text(f"[labelsure]\n{name} = {module}\n")

    return install


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import a_missing_module", "ModuleNotFoundError"),
        ("raise SystemExit(1)", "SystemExit"),
        (offering("1 / 0"), "ZeroDivisionError"),
        (offering("[Euclidean]"), "must return {name: factory}"),
        (offering("{}", hook="labelsure_measure"), "unknown hook 'labelsure_measure'"),
        ("def labelsure_measures(): ...", "@labelsure.hookimpl"),
        (offering("{'mahalanobis': Euclidean}"), "'mahalanobis' is taken by plugin 'builtin'"),
    ],
)
def test_a_broken_plugin_is_named_and_takes_nothing_down(install, source, reason):
    install("broken", source)
    install("sound", offering("{'mine': Euclidean}"))
    with pytest.warns(PluginWarning, match=f"'broken'.*{reason}"):
        assert type(make_component("measure", "mine")) is Euclidean
    assert type(make_component("measure", "mahalanobis")) is Mahalanobis
    with pytest.raises(ValueError, match="Plugin 'broken'"):
        make_component("measure", "wanted")


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"Unknown measure 'norm'.*euclidean.*mahalanobis"):
        make_component("measure", "norm")


def test_the_listing_gives_origins_and_failures(install):
    install("broken", "1 / 0")
    install("sound", offering("{'mine': Euclidean}"))
    with pytest.warns(PluginWarning):
        installed = list_plugins()
    assert "FAILED broken (broken 1.2): ZeroDivisionError" in repr(installed)
    [mine] = [info for info in installed.components if info.name == "mine"]
    assert (mine.kind, mine.distribution, mine.version) == ("measure", "sound", "1.2")
    assert all(info.summary for info in installed.components)


def test_an_environment_variable_turns_third_parties_off(install, monkeypatch):
    install("broken", "1 / 0")
    install("sound", offering("{'mine': Euclidean}"))
    monkeypatch.setenv("LABELSURE_DISABLE_PLUGINS", "1")
    assert {info.distribution for info in list_plugins().components} == {"labelsure"}
    assert not list_plugins().failures
