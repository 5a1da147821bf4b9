"""A small regression baseline in the style of TAX-Pose (Pan et al., 2022), written from its paper.

Each cloud's points attend to the other's, and are matched to a weighted mean of them plus a residual. One weighted
Kabsch fit takes in both directions. It gives one goal, however many are valid.
"""

import torch
from torch import nn

from forehand.networks.goal.interface import GoalNetwork, GoalSamples, squared_distances
from forehand.networks.goal.registration import kabsch
from forehand.networks.layers import Attention, gather, mlp

WIDTH, NEIGHBOURS, UNIT = 64, 8, 0.1


class Side(nn.Module):
    def __init__(self):
        super().__init__()
        self.edges, self.own, self.cross = mlp(6, 32, WIDTH), Attention(WIDTH, 2), Attention(WIDTH, 2)
        self.norm, self.head = nn.LayerNorm(WIDTH), mlp(WIDTH, WIDTH, 4)

    def embed(self, cloud):
        points = (cloud - cloud.mean(1, keepdim=True)) / UNIT
        near = gather(points, squared_distances(points).topk(NEIGHBOURS, largest=False).indices.flatten(1))
        near, here = near.unflatten(1, (-1, NEIGHBOURS)), points[:, :, None].expand(-1, -1, NEIGHBOURS, -1)
        return self.own(self.edges(torch.cat([here, 3 * (near - here)], 3)).amax(2))


class TaxPose(GoalNetwork):
    noise_width = 1

    def __init__(self, config):
        super().__init__(config)
        self.sides = nn.ModuleList([Side(), Side()])

    def match(self, moved, target):
        """Pairs of points, before and after the motion, with their weights."""
        own = [side.embed(cloud) for side, cloud in zip(self.sides, (moved, target), strict=True)]
        mixed = [side.norm(side.cross(a, b)) for side, a, b in zip(self.sides, own, own[::-1], strict=True)]
        matches, weights = [], []
        for side, a, b, other in zip(self.sides, mixed, mixed[::-1], (target, moved), strict=True):
            residual, weight = side.head(a).split([3, 1], 2)
            matches.append((a @ b.mT / WIDTH**0.5).softmax(2) @ other + UNIT * residual)
            weights.append(weight[..., 0].softmax(1))
        return torch.cat([moved, matches[1]], 1), torch.cat([matches[0], target], 1), torch.cat(weights, 1)

    def goals(self, moved, target, jointed, words, noise):
        rotation, shift = (each.expand(len(noise), *each.shape[1:]) for each in kabsch(*self.match(moved, target)))
        return GoalSamples(rotation, torch.zeros(3), shift, torch.ones(1))

    def goal_loss(self, batch):
        before, after, weights = self.match(batch.object_points, batch.target_points)
        fitted, true = kabsch(before, after, weights), (batch.transform[:, :3, :3], batch.transform[:, :3, 3])

        def apart(motion, points, others):
            return (points @ motion[0].mT + motion[1][:, None] - others).norm(dim=2).mean() / UNIT

        displacement = apart(fitted, batch.object_points, batch.object_points @ true[0].mT + true[1][:, None])
        return displacement + apart(true, before, after) + 0.1 * apart(fitted, before, after)
