import torch

from tests.docs.files import export_named


class Encoder(torch.nn.Module):
    def forward(self, image, patient):
        return image.flatten(1)[:, :300].reshape(-1, 100, 3) * patient[:, 1:, None]


def prepare(folder):
    export_named(Encoder(), folder / "encoder.onnx", "stimulus", image=(49, 49, 1), patient=(2,))
