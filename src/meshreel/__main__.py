import sys

from meshreel.cli.main import main

sys.exit(main())
