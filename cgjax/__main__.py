from cgjax.cli import main

main()
