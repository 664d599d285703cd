from rulith.cli import main

main()
