from toolexp.cli import app

app(prog_name="toolexp")
