import sys

from meshreel.apps.cli.main import main

sys.exit(main())
