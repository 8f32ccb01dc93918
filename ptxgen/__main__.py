from ptxgen.cli import main

main(prog_name="ptxgen")
