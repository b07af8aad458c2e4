"""Train a character-level transformer on generated sums, then let it write some."""

import math

import torch
from torch import nn
from torch.nn import functional as F

CONTEXT, WIDTH, HEADS, LAYERS = 24, 32, 4, 2
NUMBERS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight"]
TEXT = "".join(
    f"{NUMBERS[a]} and {NUMBERS[b]} is {NUMBERS[a + b]}. " for a in range(5) for b in range(5)
)
ALPHABET = sorted(set(TEXT))


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.out = nn.Linear(WIDTH, WIDTH)
        self.register_buffer("visible", torch.tril(torch.ones(CONTEXT, CONTEXT)))

    def forward(self, x):
        batch, length, _ = x.size()
        parts = self.qkv(x).split(WIDTH, dim=2)
        q, k, v = (part.view(batch, length, HEADS, -1).transpose(1, 2) for part in parts)
        scores = q @ k.transpose(-2, -1) / math.sqrt(k.size(-1))
        scores = scores.masked_fill(self.visible[:length, :length] == 0, float("-inf"))
        mixed = F.softmax(scores, dim=-1) @ v
        return self.out(mixed.transpose(1, 2).contiguous().view(batch, length, WIDTH))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(WIDTH), Attention())
        self.think = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x):
        x = x + self.attend(x)
        return x + self.think(x)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.letters = nn.Embedding(len(ALPHABET), WIDTH)
        self.places = nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.ModuleList([Block() for _ in range(LAYERS)])
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, len(ALPHABET)))

    def forward(self, tokens):
        x = self.letters(tokens) + self.places(torch.arange(tokens.size(1), device=tokens.device))
        for block in self.blocks:
            x = block(x)
        return self.head(x)

    @torch.no_grad()
    def generate(self, tokens, count):
        for _ in range(count):
            chances = F.softmax(self(tokens[:, -CONTEXT:])[:, -1, :] / 0.5, dim=-1)
            tokens = torch.cat((tokens, torch.multinomial(chances, num_samples=1)), dim=1)
        return tokens


def main(steps=300, written=80):
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    data = torch.tensor([ALPHABET.index(letter) for letter in TEXT], dtype=torch.long)
    model = Model().to(device)
    print(sum(p.numel() for p in model.parameters()), "parameters")
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3)

    losses = []
    for step in range(steps):
        starts = torch.randint(0, len(data) - CONTEXT, (16,))
        windows = data[starts.unsqueeze(1) + torch.arange(CONTEXT + 1)].to(device)
        logits = model(windows[:, :-1])
        loss = F.cross_entropy(logits.view(-1, logits.size(-1)), windows[:, 1:].reshape(-1))
        optimizer.zero_grad(set_to_none=True)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.item())
        if step % 50 == 0:
            print(f"step {step:3}: loss {loss:.4f}")

    tokens = model.generate(data[None, :CONTEXT].to(device), written)
    print("".join(ALPHABET[token] for token in tokens[0].tolist()))
    return losses


if __name__ == "__main__":
    main()
