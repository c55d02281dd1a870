from warpseg.cli.main import main

main()
