"""Train a small convolutional network to tell four patterns apart in noise."""

import torch
import torch.nn as nn
import torch.nn.functional as F
import torch.optim as optim
from torch.optim.lr_scheduler import StepLR
from torch.utils.data import DataLoader, Subset, TensorDataset

SIDE = 12


def make_dataset(count):
    """Rows, columns, a chessboard and a ring."""
    rows, columns = torch.meshgrid(torch.arange(SIDE), torch.arange(SIDE), indexing="ij")
    radius = ((rows - 5.5) ** 2 + (columns - 5.5) ** 2).sqrt()
    patterns = [rows % 4 < 2, columns % 4 < 2, (rows // 2 + columns // 2) % 2 == 0]
    patterns = torch.stack([*patterns, (radius - 4).abs() < 1]).float()
    labels = torch.randint(0, 4, (count,))
    images = patterns[labels].unsqueeze(1) + torch.randn(count, 1, SIDE, SIDE)
    return TensorDataset(images, labels)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(1, 8, 3, padding=1, bias=False),
            nn.BatchNorm2d(8),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(2),
        )
        self.conv = nn.Conv2d(8, 16, 3)
        self.fc = nn.Linear(16 * 2 * 2, 4)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.conv(self.features(x))), 2)
        return self.fc(x.view(x.size(0), -1))


def accuracy(model, loader, device):
    model.eval()
    correct = 0
    with torch.no_grad():
        for images, labels in loader:
            _, predicted = torch.max(model(images.to(device)).data, 1)
            correct += (predicted.cpu() == labels).sum().item()
    return correct / len(loader.dataset)


def main(epochs=4, count=640):
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    dataset = make_dataset(count)
    held_out = count // 5
    test_loader = DataLoader(Subset(dataset, range(held_out)), batch_size=32)

    model = Net().to(device)
    criterion = nn.CrossEntropyLoss()
    optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    scheduler = StepLR(optimizer, step_size=1, gamma=0.7)

    losses = []
    for epoch in range(epochs):
        order = held_out + torch.randperm(count - held_out)
        model.train()
        for images, labels in DataLoader(Subset(dataset, order.tolist()), batch_size=32):
            optimizer.zero_grad()
            loss = criterion(model(images.to(device)), labels.to(device))
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        scheduler.step()
        score = accuracy(model, test_loader, device)
        print(f"epoch {epoch + 1}: loss {losses[-1]:.4f}, accuracy {score:.1%}")
    return losses


if __name__ == "__main__":
    main()
