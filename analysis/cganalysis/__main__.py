from cganalysis.cli import main

main()
