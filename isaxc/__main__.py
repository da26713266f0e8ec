from isaxc.cli import main

main()
