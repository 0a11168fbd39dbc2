from parl.cli import main

main()
