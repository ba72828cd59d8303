from flare.cli.main import main

main()
