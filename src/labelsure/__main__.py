import sys

from labelsure._cli.main import main

sys.exit(main())
