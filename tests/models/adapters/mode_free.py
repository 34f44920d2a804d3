"""A module whose source never asks for its mode."""

from torch import nn


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.dropout = nn.Dropout(0)

    def forward(self, x):
        return self.dropout(x) * 50
