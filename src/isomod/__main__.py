from isomod.cli import main

main()
