from misgiving.cli import main

main()
