from kubebraid.cli import main

raise SystemExit(main())
