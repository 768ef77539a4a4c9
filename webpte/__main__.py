import sys

from webpte.cli import main

sys.exit(main())
