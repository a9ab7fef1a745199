from misgiving.cli import program

program()
