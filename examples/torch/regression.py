"""Fit a cubic to a sine by hand, with autograd and no optimizer."""

import math

import torch


class Cube(torch.autograd.Function):
    """An op with a gradient of its own."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, grad_output):
        (x,) = ctx.saved_tensors
        return 3 * x**2 * grad_output


def main(steps=400):
    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    x = torch.linspace(-math.pi, math.pi, 512, device=device)
    y = torch.sin(x) + 0.05 * torch.randn(512).to(device)

    offset = torch.randn(()).to(device).requires_grad_()
    slope = torch.randn(()).to(device).requires_grad_()
    bend = torch.tensor(-0.1, device=device, requires_grad=True)

    losses = []
    for step in range(steps):
        prediction = offset + slope * x + Cube.apply(bend * x)
        loss = (prediction - y).pow(2).mean()
        loss.backward()
        with torch.no_grad():
            for weight in (offset, slope, bend):
                weight -= 5e-3 * weight.grad
                weight.grad.zero_()
        losses.append(loss.item())
        if step % 100 == 0:
            print(f"step {step:3}: loss {loss.item():.4f}")

    print(f"y = {offset.item():.3f} + {slope.item():.3f} x + ({bend.item():.3f} x)^3")
    return losses


if __name__ == "__main__":
    main()
