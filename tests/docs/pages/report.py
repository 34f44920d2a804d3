import neurofuzz as nf


def prepare(folder):
    assert nf.fuzz("retina.toml", out="runs/retina").findings
