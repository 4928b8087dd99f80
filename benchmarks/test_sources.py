"""Networks and readers.

The human network has real labels for 20,000 nodes and 400,000 generated edges. Polars and pandas
only parse, and check nothing.
"""

import gzip

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.io import arff
from scipy.sparse.linalg import cg, splu

import hierfast as hf
from hierfast.learn.networks.scores import gaussian_field, neighbour_vote

SMOOTHING = 3


@pytest.fixture(scope="module")
def human_network(data, go):
    """Real labels for 20,000 nodes, and 400,000 edges that favour proteins of like function."""
    labels = hf.propagate(hf.read_annotations(data / "human/human.gaf.gz", go), go).values
    labels = labels[:, labels.sum(axis=0) >= 40]
    rng, n_nodes, n_edges = np.random.default_rng(0), 20_000, 400_000
    rarest = labels.multiply(1 / labels.sum(axis=0)).tocsr().argmax(axis=1)
    order = np.argsort(np.append(rarest, rng.choice(rarest, n_nodes - len(rarest))))
    ones = rng.integers(n_nodes, size=n_edges)
    others = (ones + 1 + rng.lognormal(4, 3, n_edges).astype(int) % (n_nodes - 1)) % n_nodes
    edges = sparse.csr_array((rng.random(n_edges), (order[ones], order[others])), (n_nodes,) * 2)
    edges = edges.maximum(edges.T)
    labelled = np.sort(rng.permutation(len(rarest))[: n_nodes // 2])
    return edges / edges.data.mean(), labelled, labels[labelled]


@pytest.fixture(scope="module")
def yeast_network(data):
    labels = hf.read_annotations(data / "public/yeast-networks/Biogrid.funcat.tsv.gz")
    network = hf.read_network(data / "public/yeast-networks/Biogrid.edges.tsv.gz")
    labelled = np.flatnonzero(np.arange(len(labels.proteins)) % 5)
    return network.align(labels.proteins).values, labelled, labels.values[labelled]


def scipy_field(edges, labelled, labels, free, solver):
    """The same system, solved to the same tolerance or exactly."""
    rows = edges[free]
    degrees, prior = rows.sum(axis=1) + SMOOTHING, labels.mean(axis=0)
    system = sparse.diags_array(degrees) - rows[:, free]
    sides = (rows[:, labelled] @ labels).toarray() + SMOOTHING * prior
    if solver == "splu":
        options = {"SymmetricMode": True}
        return splu(system.tocsc(), "MMD_AT_PLUS_A", 0, options=options).solve(sides)
    system, jacobi = system.tocsr(), sparse.diags_array(1 / degrees)
    return np.transpose([cg(system, side, rtol=1e-5, M=jacobi)[0] for side in sides.T])


@pytest.mark.parametrize(
    ("network", "solver", "stride"), [("yeast", "splu", 1), ("yeast", "cg", 1), ("human", "cg", 20)]
)
@pytest.mark.case("Gaussian field, {network}", "SciPy's `{solver}`")
def test_gaussian_field_against_scipy(request, versus, network, solver, stride):
    """The peer gets every `stride`-th term."""
    edges, labelled, labels = request.getfixturevalue(f"{network}_network")
    free, some = np.setdiff1d(np.arange(edges.shape[0]), labelled), labels[:, ::stride]
    np.testing.assert_allclose(
        gaussian_field(edges, labelled, some, free),
        scipy_field(edges, labelled, some, free, solver),
        atol=1e-3,
    )
    versus(
        lambda: gaussian_field(edges, labelled, labels, free),
        lambda: scipy_field(edges, labelled, some, free, solver),
        rounds=3,
        scale=labels.shape[1] / some.shape[1],
    )


@pytest.mark.case("Neighbour vote, human", "a SciPy product")
def test_neighbour_vote_against_a_scipy_product(versus, human_network):
    edges, labelled, labels = human_network
    free = np.setdiff1d(np.arange(edges.shape[0]), labelled)

    def peer():
        rows = edges[free][:, labelled].astype(np.float32)
        votes = (rows @ labels.astype(np.float32)).toarray()
        votes += SMOOTHING * labels.mean(axis=0).astype(np.float32)
        votes /= rows.sum(axis=1)[:, None] + SMOOTHING
        return votes

    np.testing.assert_allclose(neighbour_vote(edges, labelled, labels, free), peer(), atol=1e-5)
    versus(lambda: neighbour_vote(edges, labelled, labels, free), peer)


@pytest.mark.case("`read_arff`", "`scipy.io.arff`")
def test_read_arff_against_scipy(versus, data, tmp_path):
    """SciPy knows no hierarchies, so its file has one plain class in their place."""
    text = gzip.decompress((data / "public/yeast-hmc/cellcycle_FUN.train.arff.gz").read_bytes())
    head, rows = text.decode().split("@DATA")
    plain = [row.rpartition(",")[0] + ",a" for row in rows.split()]
    (tmp_path / "ours").write_bytes(text)
    (tmp_path / "peer").write_text(
        "\n".join([head.split("hierarchical")[0] + "{a}\n@DATA", *plain])
    )
    versus(lambda: hf.read_arff(tmp_path / "ours"), lambda: arff.loadarff(tmp_path / "peer"))


def pandas_network(path):
    frame = pd.read_csv(path, sep=" ")
    ends, proteins = pd.factorize(pd.concat([frame["protein1"], frame["protein2"]]))
    return sparse.csr_array((frame["combined_score"], np.split(ends, 2)), (len(proteins),) * 2)


def polars_network(path):
    frame = pl.read_csv(path, separator=" ")
    ends = pl.concat([frame["protein1"], frame["protein2"]])
    ends = ends.cast(pl.Enum(ends.unique())).to_physical().to_numpy()
    return sparse.csr_array((frame["combined_score"].to_numpy(), tuple(np.split(ends, 2))))


def networkx_network(path):
    return nx.to_scipy_sparse_array(nx.read_weighted_edgelist(path, comments="protein1"))


@pytest.mark.parametrize("peer", [polars_network, pandas_network, networkx_network])
@pytest.mark.case("`read_network`", "`{peer.__name__}`")
def test_read_network_against(versus, human_network, tmp_path, peer):
    """A file like STRING's. The peers check nothing, and trust it to be symmetric."""
    edges, path = human_network[0].tocoo(), tmp_path / "links.txt"
    ids = pl.Series([f"9606.ENSP{k:011}" for k in range(edges.shape[0])])
    scores = (150 + 200 * edges.data).astype(int)
    columns = {"protein1": ids[edges.row], "protein2": ids[edges.col], "combined_score": scores}
    pl.DataFrame(columns).write_csv(path, separator=" ")
    versus(lambda: hf.read_network(path), lambda: peer(path), rounds=3)


@pytest.mark.parametrize("peer", ["polars", "pandas"])
@pytest.mark.case("`read_features`", "{peer}")
def test_read_features_against(versus, tmp_path, peer):
    rng, path = np.random.default_rng(0), tmp_path / "features.csv"
    values = np.where(rng.random((20_000, 256)) < 0.01, np.nan, rng.normal(size=(20_000, 256)))
    proteins = pl.Series("protein", [f"P{k}" for k in range(len(values))])
    pl.DataFrame(values.round(5)).fill_nan(None).insert_column(0, proteins).write_csv(path)
    peers = {
        "polars": lambda: pl.read_csv(path).drop("protein").to_numpy(order="c"),
        "pandas": lambda: pd.read_csv(path, index_col=0).to_numpy(),
    }
    versus(lambda: hf.read_features(path), peers[peer])
