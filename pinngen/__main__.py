from pinngen.cli import main

main(prog_name="pinngen")
