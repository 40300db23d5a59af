"""Small models in the style of research code. Nothing in them is there to help an exporter."""

import itertools
import math

import torch
from torch import nn, randn
from torch.nn import functional as F  # noqa: N812

from export_trials import Case

DRAWS = 8


def between(low, high):
    return int(torch.randint(low, high + 1, ()))


def mlp(*widths):
    layers = []
    for fan_in, fan_out in itertools.pairwise(widths):
        layers += [nn.Linear(fan_in, fan_out), nn.GELU()]
    return nn.Sequential(*layers[:-1])


def conv_block(fan_in, fan_out, stride=1):
    norm = nn.BatchNorm2d(fan_out)
    norm.running_mean.normal_(0, 0.1)
    norm.running_var.uniform_(0.5, 1.5)
    return nn.Sequential(nn.Conv2d(fan_in, fan_out, 3, stride, 1), norm, nn.ReLU(inplace=True))


def lengths_for(batch, steps):
    """The first row is full, as in any padded batch."""
    return torch.tensor([steps, *(between(1, steps) for _ in range(batch - 1))])


class Model(Case):
    """``example`` has a size for each argument of ``inputs``, and ``ranges`` its limits."""

    def draw(self):
        return self.inputs(*(between(*limits) for limits in self.ranges))

    def calls(self):
        return [self.inputs(*self.example), *(self.draw() for _ in range(DRAWS))]


class SequenceModel(Model):
    shapes, example, ranges = ("batch time _",), (2, 10), ((1, 5), (1, 70))

    def inputs(self, batch, time):
        return (randn(batch, time, 16),)


class PaddedModel(Model):
    shapes, example, ranges = ("batch time _", "batch time"), (3, 9), ((1, 5), (2, 40))

    def inputs(self, batch, time):
        return randn(batch, time, 16), torch.arange(time) >= lengths_for(batch, time)[:, None]


class ImageModel(Model):
    shapes, example = ("batch _ height width",), (2, 32, 32)
    ranges = ((1, 3), (16, 70), (16, 70))

    def inputs(self, batch, height, width):
        return (torch.rand(batch, 3, height, width),)


class RowModel(Model):
    shapes, example, ranges = ("batch _",), (4,), ((1, 40),)

    def inputs(self, batch):
        return (randn(batch, 16),)


class GraphModel(Model):
    shapes, example, ranges = ("nodes _", "_ edges"), (10, 24), ((3, 50), (4, 200))

    def inputs(self, nodes, edges):
        return randn(nodes, 16), torch.randint(nodes, (2, edges))


class AudioModel(Model):
    shapes, example, ranges = ("batch samples",), (2, 1600), ((1, 3), (400, 6000))

    def inputs(self, batch, samples):
        return (0.1 * randn(batch, samples),)


class LstmClassifier(Model):
    shapes, example, ranges = ("batch time", "batch"), (3, 9), ((1, 5), (1, 40))

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(50, 16, padding_idx=0)
        self.lstm = nn.LSTM(16, 12, num_layers=2, batch_first=True, dropout=0.2)
        self.out = nn.Linear(12, 3)

    def inputs(self, batch, time):
        lengths = lengths_for(batch, time)
        return torch.randint(1, 50, (batch, time)) * (
            torch.arange(time) < lengths[:, None]
        ), lengths

    def forward(self, tokens, lengths):
        states, _ = self.lstm(self.embed(tokens))
        return self.out(states[torch.arange(tokens.size(0)), lengths - 1])


class GruWithState(Model):
    shapes, example, ranges = ("time batch _", "_ batch _"), (6, 2), ((1, 40), (1, 5))

    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(16, 12, bidirectional=True)
        self.policy, self.value = nn.Linear(24, 5), nn.Linear(24, 1)

    def inputs(self, time, batch):
        return randn(time, batch, 16), randn(2, batch, 12)

    def forward(self, observations, hidden):
        features, hidden = self.gru(observations, hidden)
        return F.log_softmax(self.policy(features), -1), self.value(features).squeeze(-1), hidden


class LeakyRecurrence(SequenceModel):
    def __init__(self):
        super().__init__()
        self.drive, self.recur = nn.Linear(16, 12), nn.Linear(12, 12, bias=False)

    def forward(self, x):
        h, states = x.new_zeros(x.size(0), 12), []
        for t in range(x.size(1)):
            h = 0.8 * h + 0.2 * torch.tanh(self.drive(x[:, t]) + self.recur(h))
            states.append(h)
        return torch.stack(states, dim=1)


class UNet(ImageModel):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList([conv_block(3, 4), conv_block(4, 8), conv_block(8, 16)])
        self.up = nn.ModuleList([nn.ConvTranspose2d(c, c // 2, 2, 2) for c in (16, 8)])
        self.merge = nn.ModuleList([conv_block(c, c // 2) for c in (16, 8)])
        self.head = nn.Conv2d(4, 2, 1)

    def forward(self, x):
        skips = []
        for block in self.down[:-1]:
            skips.append(block(x))
            x = F.max_pool2d(skips[-1], 2)
        x = self.down[-1](x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x, skip = up(x), skips.pop()
            x = F.pad(x, (0, skip.size(3) - x.size(3), 0, skip.size(2) - x.size(2)))
            x = merge(torch.cat([skip, x], dim=1))
        return self.head(x)


class FeaturePyramid(ImageModel):
    def __init__(self):
        super().__init__()
        self.fine, self.coarse = conv_block(3, 8, 2), conv_block(8, 8, 2)
        self.lateral, self.classify = nn.Conv2d(8, 8, 1), nn.Conv2d(8, 4, 1)

    def forward(self, image):
        fine = self.fine(image)
        top = F.interpolate(self.coarse(fine), size=fine.shape[-2:], mode="nearest")
        logits = self.classify(self.lateral(fine) + top)
        return F.interpolate(logits, size=image.shape[-2:], mode="bilinear", align_corners=False)


class HeatmapDetector(ImageModel):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(conv_block(3, 8), conv_block(8, 8, 2))
        self.heat, self.extent = nn.Conv2d(8, 3, 3, padding=1), nn.Conv2d(8, 2, 1)

    def forward(self, image):
        features = self.body(image)
        heat = self.heat(features).sigmoid()
        heat = heat * (F.max_pool2d(heat, 3, 1, 1) == heat)
        _, _, height, width = heat.shape
        scores, index = heat.flatten(1).topk(5)
        labels, cell = index // (height * width), index % (height * width)
        centres = torch.stack([cell % width, cell // width], dim=-1).float()
        sizes = self.extent(features).flatten(2).gather(2, cell[:, None].expand(-1, 2, -1))
        half = sizes.transpose(1, 2).exp() / 2
        return torch.cat([centres - half, centres + half], dim=-1), scores, labels


class SuppressingDetector(Model):
    shapes, example, ranges = ("proposals _", "proposals _"), (30,), ((12, 120),)

    def __init__(self):
        super().__init__()
        self.score, self.refine = mlp(16, 16, 1), nn.Linear(16, 4)

    def inputs(self, proposals):
        corner = 50 * torch.rand(proposals, 2)
        return randn(proposals, 16), torch.cat([corner, corner + 30], dim=1)

    def forward(self, features, anchors):
        scores, order = self.score(features).squeeze(1).sigmoid().topk(12)
        boxes = (anchors + self.refine(features))[order]
        area = (boxes[:, 2:] - boxes[:, :2]).prod(1)
        low = torch.max(boxes[:, None, :2], boxes[None, :, :2])
        high = torch.min(boxes[:, None, 2:], boxes[None, :, 2:])
        shared = (high - low).clamp(min=0).prod(2)
        overlap = (shared / (area[:, None] + area[None] - shared)).triu(1)
        keep = overlap.max(dim=0).values < 0.4
        return boxes[keep], scores[keep]


class SpectrogramTagger(AudioModel):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(128))
        self.register_buffer("filters", torch.rand(20, 65))
        self.conv, self.out = nn.Conv1d(20, 8, 3, padding=1), nn.Linear(8, 4)

    def forward(self, wave):
        spectrum = torch.stft(wave, 128, hop_length=32, window=self.window, return_complex=True)
        features = torch.log(self.filters @ spectrum.abs().pow(2) + 1e-6)
        features = (features - features.mean(-1, keepdim=True)) / features.std(-1, keepdim=True)
        return self.out(F.relu(self.conv(features)).mean(-1))


class MaskingSeparator(AudioModel):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Conv1d(1, 16, 16, stride=8, bias=False)
        self.masker = nn.Sequential(
            nn.GroupNorm(1, 16, eps=1e-8),
            nn.Conv1d(16, 16, 3, padding=2, dilation=2, groups=16),
            nn.PReLU(),
            nn.Conv1d(16, 32, 1),
        )
        self.decoder = nn.ConvTranspose1d(16, 1, 16, stride=8, bias=False)

    def forward(self, mixture):
        batch, samples = mixture.shape
        code = F.relu(self.encoder(F.pad(mixture, (0, 16)).unsqueeze(1)))
        masks = self.masker(code).view(batch, 2, 16, -1).softmax(1)
        sources = self.decoder((masks * code.unsqueeze(1)).view(batch * 2, 16, -1))
        return sources.view(batch, 2, -1)[..., :samples]


class GraphConvolution(GraphModel):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(16, 12), nn.Linear(12, 4)])

    def forward(self, x, edge_index):
        loops = torch.arange(x.size(0)).repeat(2, 1)
        source, target = torch.cat([edge_index, loops], dim=1)
        degree = x.new_zeros(x.size(0)).scatter_add_(0, target, x.new_ones(target.size(0)))
        weight = (degree[source] * degree[target]).rsqrt().unsqueeze(1)
        for layer in self.layers:
            x = layer(x)
            x = F.elu(torch.zeros_like(x).index_add_(0, target, weight * x[source]))
        return x


class GraphAttention(GraphModel):
    def __init__(self):
        super().__init__()
        self.project, self.attend = nn.Linear(16, 8), nn.Linear(16, 1)

    def forward(self, x, edge_index):
        source, target = edge_index[0], edge_index[1]
        h = self.project(x)
        logits = F.leaky_relu(self.attend(torch.cat([h[source], h[target]], -1)), 0.2).squeeze(-1)
        peak = logits.new_full((x.size(0),), -math.inf).scatter_reduce(0, target, logits, "amax")
        weights = (logits - peak[target]).exp()
        weights = weights / torch.zeros_like(peak).scatter_add(0, target, weights)[target]
        index = target.unsqueeze(1).expand(-1, h.size(1))
        return h.scatter_add(0, index, weights.unsqueeze(1) * h[source])


class PaddedEncoder(PaddedModel):
    def __init__(self):
        super().__init__()
        layer = nn.TransformerEncoderLayer(16, 4, 32, batch_first=True)
        self.encoder, self.out = nn.TransformerEncoder(layer, 2), nn.Linear(16, 5)

    def forward(self, x, padding):
        return self.out(self.encoder(x, src_key_padding_mask=padding))


class RotaryDecoder(Model):
    shapes, example, ranges = ("batch time",), (2, 8), ((1, 4), (1, 64))

    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(40, 16), nn.LayerNorm(16)
        self.qkv, self.feed = nn.Linear(16, 48), mlp(16, 32, 16)
        self.register_buffer("angles", torch.outer(torch.arange(64.0), 0.1 ** torch.arange(4.0)))

    def inputs(self, batch, time):
        return (torch.randint(40, (batch, time)),)

    def rotate(self, x):
        angles = self.angles[: x.size(2)]
        pairs = torch.view_as_complex(x.reshape(*x.shape[:-1], -1, 2))
        return torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles)).flatten(3)

    def forward(self, ids):
        x = self.embed(ids)
        batch, time, width = x.shape
        q, k, v = self.qkv(self.norm(x)).view(batch, time, 3, 2, 8).permute(2, 0, 3, 1, 4)
        y = F.scaled_dot_product_attention(self.rotate(q), self.rotate(k), v, is_causal=True)
        x = x + y.transpose(1, 2).reshape(batch, time, width)
        return (x + self.feed(x)) @ self.embed.weight.T


class HalfPrecisionAttention(SequenceModel):
    tolerance = 2e-2

    def __init__(self):
        super().__init__()
        self.qkv, self.out = nn.Linear(16, 48), nn.Linear(16, 16)

    def forward(self, x):
        q, k, v = self.qkv(x).half().chunk(3, dim=-1)
        weights = (q @ k.transpose(1, 2) / 4).float().softmax(-1)
        return x + self.out((weights.half() @ v).float())


class PointNet(Model):
    shapes, example, ranges = ("batch _ points",), (2, 32), ((1, 4), (8, 200))

    def __init__(self):
        super().__init__()
        self.align, self.head = mlp(3, 16, 9), mlp(32, 16, 5)
        self.features = nn.Sequential(nn.Conv1d(3, 32, 1), nn.BatchNorm1d(32), nn.ReLU())

    def inputs(self, batch, points):
        return (randn(batch, 3, points),)

    def forward(self, cloud):
        cloud = cloud - cloud.mean(2, keepdim=True)
        cloud = cloud / cloud.norm(dim=1, keepdim=True).amax(2, keepdim=True)
        turn = self.align(cloud.transpose(1, 2)).max(1)[0].view(-1, 3, 3) + torch.eye(3)
        return self.head(self.features(torch.bmm(turn, cloud)).max(2)[0])


class NeighbourConvolution(Model):
    shapes, example, ranges = ("batch points _",), (2, 24), ((1, 3), (8, 120))

    def __init__(self):
        super().__init__()
        self.edge = mlp(6, 16, 8)

    def inputs(self, batch, points):
        return (randn(batch, points, 3),)

    def forward(self, points):
        nearest = torch.cdist(points, points).topk(6, largest=False).indices
        neighbours = points[torch.arange(points.size(0)).view(-1, 1, 1), nearest]
        centres = points.unsqueeze(2).expand_as(neighbours)
        return self.edge(torch.cat([centres, neighbours - centres], dim=-1)).max(dim=2).values


class CouplingFlow(RowModel):
    def __init__(self):
        super().__init__()
        self.couplings = nn.ModuleList(mlp(8, 24, 16) for _ in range(4))

    def forward(self, z):
        log_det = torch.zeros(z.size(0))
        for coupling in self.couplings:
            kept, moved = z.chunk(2, dim=1)
            scale, shift = coupling(kept).chunk(2, dim=1)
            z = torch.cat([kept, moved * scale.tanh().exp() + shift], dim=1).flip(1)
            log_det += scale.tanh().sum(1)
        return z, log_det - 0.5 * (z**2 + math.log(2 * math.pi)).sum(1)


class VariationalAutoencoder(RowModel):
    def __init__(self):
        super().__init__()
        self.encode, self.decode = mlp(16, 24, 8), mlp(4, 24, 16)

    def forward(self, x):
        mean, log_var = self.encode(x).split(4, dim=-1)
        z = mean + torch.randn_like(mean) * (log_var / 2).exp() if self.training else mean
        divergence = -0.5 * torch.sum(1 + log_var - mean.pow(2) - log_var.exp(), dim=-1)
        return torch.sigmoid(self.decode(z)), divergence


class VectorQuantizer(SequenceModel):
    def __init__(self):
        super().__init__()
        self.project, self.codebook = nn.Linear(16, 8), nn.Embedding(32, 8)

    def forward(self, x):
        z = self.project(x)
        flat, book = z.reshape(-1, 8), self.codebook.weight
        distances = flat.pow(2).sum(1, keepdim=True) - 2 * flat @ book.t() + book.pow(2).sum(1)
        codes = distances.argmin(1)
        usage = F.one_hot(codes, 32).float().mean(0)
        perplexity = torch.exp(-(usage * (usage + 1e-10).log()).sum())
        return z + (self.codebook(codes).view_as(z) - z).detach(), codes, perplexity


class AttentionPooling(PaddedModel):
    def __init__(self):
        super().__init__()
        self.score = nn.Sequential(nn.Linear(16, 8), nn.Tanh(), nn.Linear(8, 16))

    def forward(self, x, padding):
        weights = self.score(x).masked_fill(padding.unsqueeze(-1), -math.inf).softmax(dim=1)
        mean = (weights * x).sum(1)
        spread = (weights * (x - mean.unsqueeze(1)) ** 2).sum(1).clamp(min=1e-5).sqrt()
        return F.normalize(torch.cat([mean, spread], dim=-1), dim=-1)


class Ranker(Model):
    shapes, example, ranges = ("queries _", "items _"), (3, 12), ((1, 6), (2, 60))

    def __init__(self):
        super().__init__()
        self.query, self.item = mlp(16, 16, 8), mlp(16, 16, 8)

    def inputs(self, queries, items):
        return randn(queries, 16), randn(items, 16)

    def forward(self, queries, items):
        scores = F.cosine_similarity(self.query(queries)[:, None], self.item(items)[None], dim=-1)
        order = scores.argsort(dim=1, descending=True)
        return order, scores / torch.log2(order.argsort(dim=1) + 2.0)


class StreamingConvolution(Model):
    shapes, example, ranges = ("batch _ time", "batch _ _"), (2, 8), ((1, 4), (1, 50))

    def __init__(self):
        super().__init__()
        self.conv = nn.utils.parametrizations.weight_norm(nn.Conv1d(8, 16, 3, dilation=2))

    def inputs(self, batch, time):
        return randn(batch, 8, time), randn(batch, 8, 4)

    def forward(self, chunk, state):
        joined = torch.cat([state, chunk], dim=2)
        return chunk + F.glu(self.conv(joined), dim=1), joined[:, :, -4:]


class ExpertMixture(SequenceModel):
    def __init__(self):
        super().__init__()
        self.router = nn.Linear(16, 4)
        self.experts = nn.ModuleList(mlp(16, 24, 16) for _ in range(4))

    def forward(self, x):
        tokens = x.flatten(0, 1)
        gates, chosen = self.router(tokens).softmax(-1).topk(2, dim=-1)
        mixed = torch.zeros_like(tokens)
        for number, expert in enumerate(self.experts):
            rows, slots = torch.where(chosen == number)
            mixed[rows] += gates[rows, slots, None] * expert(tokens[rows])
        return mixed.view_as(x)


class FlowWarper(ImageModel):
    def __init__(self):
        super().__init__()
        self.flow = nn.Sequential(conv_block(3, 8), nn.Conv2d(8, 2, 3, padding=1))

    def forward(self, image):
        height, width = image.shape[-2:]
        ys, xs = torch.meshgrid(
            torch.linspace(-1, 1, height), torch.linspace(-1, 1, width), indexing="ij"
        )
        grid = torch.stack([xs, ys], dim=-1) + 0.2 * self.flow(image).permute(0, 2, 3, 1)
        return F.grid_sample(image, grid, padding_mode="border", align_corners=True)


class WindowAttention(ImageModel):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 16, 4, stride=4)
        self.attention = nn.MultiheadAttention(16, 2, batch_first=True)

    def forward(self, image):
        x = self.patches(image).permute(0, 2, 3, 1)
        batch, height, width, channels = x.shape
        x = F.pad(x, (0, 0, 0, (4 - width % 4) % 4, 0, (4 - height % 4) % 4)).roll((-2, -2), (1, 2))
        rows, columns = x.size(1) // 4, x.size(2) // 4
        x = x.view(batch, rows, 4, columns, 4, channels).transpose(2, 3).reshape(-1, 16, channels)
        x = x + self.attention(x, x, x, need_weights=False)[0]
        x = x.view(batch, rows, columns, 4, 4, channels).transpose(2, 3)
        x = x.reshape(batch, rows * 4, columns * 4, channels).roll((2, 2), (1, 2))
        return x[:, :height, :width]


class Denoiser(Model):
    shapes, example = ("batch _ height width", "batch"), (2, 16, 16)
    ranges = ((1, 3), (8, 40), (8, 40))

    def __init__(self):
        super().__init__()
        self.time, self.norm = mlp(16, 16, 16), nn.GroupNorm(4, 8)
        self.enter = nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect")
        self.leave = nn.Conv2d(8, 3, 3, padding=1)

    def inputs(self, batch, height, width):
        return randn(batch, 3, height, width), torch.randint(1000, (batch,))

    def forward(self, x, t):
        phases = t[:, None].float() * torch.exp(-math.log(10000) * torch.arange(8) / 8)
        embedding = self.time(torch.cat([phases.sin(), phases.cos()], dim=-1))
        scale, shift = embedding[..., None, None].chunk(2, dim=1)
        return self.leave(F.silu(self.norm(self.enter(x)) * (1 + scale) + shift))


class RadianceField(Model):
    shapes, example, ranges = ("rays _", "rays _", "depths"), (6, 16), ((1, 40), (2, 64))

    def __init__(self):
        super().__init__()
        self.field = mlp(24, 32, 4)

    def inputs(self, rays, depths):
        return randn(rays, 3), F.normalize(randn(rays, 3)), (2 + 4 * torch.rand(depths)).sort()[0]

    def forward(self, origins, directions, depths):
        points = origins[:, None] + directions[:, None] * depths[:, None]
        waves = [f(2**k * points) for k in range(4) for f in (torch.sin, torch.cos)]
        raw = self.field(torch.cat(waves, dim=-1))
        steps = torch.cat([depths.diff(), depths.new_tensor([1e10])])
        alpha = 1 - torch.exp(-F.softplus(raw[..., 3]) * steps)
        clear = torch.cumprod(F.pad(1 - alpha + 1e-10, (1, 0), value=1.0), dim=-1)[:, :-1]
        return ((alpha * clear)[..., None] * raw[..., :3].sigmoid()).sum(1)


class SinkhornMatcher(Ranker):
    def forward(self, queries, items):
        plan = torch.einsum("nd,md->nm", self.query(queries), self.item(items)) / 0.1
        for _ in range(10):
            plan = plan - plan.logsumexp(dim=1, keepdim=True)
            plan = plan - plan.logsumexp(dim=0, keepdim=True)
        return plan.exp()


class LongConvolution(SequenceModel):
    def __init__(self):
        super().__init__()
        self.decay, self.frequency = nn.Parameter(torch.rand(16)), nn.Parameter(randn(16))
        self.out = nn.Linear(16, 16)

    def forward(self, x):
        length = x.size(1)
        t = torch.arange(length).unsqueeze(1)
        kernel = torch.exp(-self.decay * t) * torch.cos(self.frequency * t)
        product = torch.fft.rfft(x, 2 * length, dim=1) * torch.fft.rfft(kernel, 2 * length, dim=0)
        return self.out(F.gelu(x + torch.fft.irfft(product, 2 * length, dim=1)[:, :length]))


class TrendForecaster(Model):
    shapes, example, ranges = ("batch _ series",), (2, 3), ((1, 6), (1, 12))

    def __init__(self):
        super().__init__()
        self.trend, self.patch, self.season = nn.Linear(48, 12), nn.Linear(16, 4), nn.Linear(20, 12)

    def inputs(self, batch, series):
        return (100 + randn(batch, 48, series).cumsum(1),)

    def forward(self, history):
        level = history.mean(1, keepdim=True)
        scale = torch.sqrt(history.var(1, keepdim=True, unbiased=False) + 1e-5)
        x = ((history - level) / scale).transpose(1, 2)
        trend = F.avg_pool1d(F.pad(x, (3, 3), mode="replicate"), 7, stride=1)
        season = self.patch((x - trend).unfold(-1, 16, 8)).flatten(2)
        return (self.trend(trend) + self.season(season)).transpose(1, 2) * scale + level
