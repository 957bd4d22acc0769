from weir._runner import main

main()
