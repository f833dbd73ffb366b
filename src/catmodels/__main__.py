import sys

from catmodels.cli.main import main

sys.exit(main())
