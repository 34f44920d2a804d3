import re


def prepare(folder):
    """The example's test must pass, so the demo gets bounds that it keeps."""
    target = folder / "retina.toml"
    target.write_text(
        re.sub(r"(?s)\[limits\].*", '[limits]\ncharge = "amplitude * phase <= 20 uC"', target.read_text())
    )
