"""Keeps the module names of earlier releases importable.

A module that has moved is the same object under its old name. To move one, add a row to `MODULES`; to rename
or move something that a module held, add one to `NAMES`.
"""

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

MODULES = {
    "cbo_cli.algorithms.racing": "cbo_cli.training.tuning.racing",
    "cbo_cli.algorithms.study": "cbo_cli.training.tuning.database",
    "cbo_cli.algorithms.tuner": "cbo_cli.training.tuning.tuner",
    "cbo_cli.algorithms.views": "cbo_cli.training.tuning.views",
    "cbo_cli.answers": "cbo_cli.campaigns.answers",
    "cbo_cli.benchmarks.botorch_peer": "cbo_cli.benchmarks.peers.botorch_peer",
    "cbo_cli.benchmarks.botorch_spaces": "cbo_cli.benchmarks.peers.botorch_spaces",
    "cbo_cli.benchmarks.regret_cache": "cbo_cli.benchmarks.regret.cache",
    "cbo_cli.benchmarks.regret_methods": "cbo_cli.benchmarks.regret.methods",
    "cbo_cli.benchmarks.regret_runner": "cbo_cli.benchmarks.regret.runner",
    "cbo_cli.benchmarks.regret_tasks": "cbo_cli.benchmarks.regret.task_files",
    "cbo_cli.benchmarks.regret_views": "cbo_cli.benchmarks.regret.views",
    "cbo_cli.benchmarks.speed_commands": "cbo_cli.benchmarks.speed.command_probes",
    "cbo_cli.benchmarks.speed_decisions": "cbo_cli.benchmarks.speed.decision_probes",
    "cbo_cli.benchmarks.speed_runner": "cbo_cli.benchmarks.speed.runner",
    "cbo_cli.benchmarks.speed_training": "cbo_cli.benchmarks.speed.training_probes",
    "cbo_cli.benchmarks.torch_peer": "cbo_cli.benchmarks.peers.torch_peer",
    "cbo_cli.benchmarks.tpe_peer": "cbo_cli.benchmarks.peers.tpe_peer",
    "cbo_cli.benchmarks.workers": "cbo_cli.processes",
    "cbo_cli.classifier.cache": "cbo_cli.training.classifier.cache",
    "cbo_cli.classifier.llm": "cbo_cli.training.classifier.llm",
    "cbo_cli.classifier.messages": "cbo_cli.training.classifier.messages",
    "cbo_cli.classifier.service": "cbo_cli.training.classifier.service",
    "cbo_cli.cluster": "cbo_cli.training.cluster",
    "cbo_cli.files": "cbo_cli.storage.files",
    "cbo_cli.formats.encodings": "cbo_cli.storage.encodings",
    "cbo_cli.formats.problem_file": "cbo_cli.problems.problem_file",
    "cbo_cli.formats.toml_file": "cbo_cli.storage.toml_file",
    "cbo_cli.gates": "cbo_cli.training.gate_options",
    "cbo_cli.logs.columns": "cbo_cli.logs.cells.columns",
    "cbo_cli.logs.delimited": "cbo_cli.logs.tables.delimited",
    "cbo_cli.logs.flags": "cbo_cli.logs.roles.flags",
    "cbo_cli.logs.header": "cbo_cli.logs.tables.header",
    "cbo_cli.logs.knobs": "cbo_cli.logs.roles.knobs",
    "cbo_cli.logs.labels": "cbo_cli.logs.cells.labels",
    "cbo_cli.logs.mixtures": "cbo_cli.logs.roles.totals",
    "cbo_cli.logs.names": "cbo_cli.logs.roles.names",
    "cbo_cli.logs.numeric": "cbo_cli.logs.cells.numeric",
    "cbo_cli.logs.objects": "cbo_cli.logs.tables.objects",
    "cbo_cli.logs.rows": "cbo_cli.logs.roles.rows",
    "cbo_cli.logs.screening": "cbo_cli.logs.roles.bookkeeping",
    "cbo_cli.logs.sources": "cbo_cli.logs.tables.sources",
    "cbo_cli.logs.table": "cbo_cli.logs.tables.table",
    "cbo_cli.logs.variables": "cbo_cli.logs.roles.variables",
    "cbo_cli.logs.workbook": "cbo_cli.logs.tables.workbook",
    "cbo_cli.logs.workbook_edit": "cbo_cli.logs.tables.workbook_edit",
    "cbo_cli.loop": "cbo_cli.campaigns.loop",
    "cbo_cli.means": "cbo_cli.terminal.means",
    "cbo_cli.measurements": "cbo_cli.logs.values",
    "cbo_cli.output": "cbo_cli.terminal.output",
    "cbo_cli.plots": "cbo_cli.storage.plots",
    "cbo_cli.policies": "cbo_cli.storage.stored_policies",
    "cbo_cli.report.style": "cbo_cli.storage.plot_style",
    "cbo_cli.runs.checkpoint_file": "cbo_cli.storage.checkpoint_file",
    "cbo_cli.runs.config_file": "cbo_cli.training.config_file",
    "cbo_cli.runs.curve": "cbo_cli.training.curve",
    "cbo_cli.runs.directory": "cbo_cli.training.directory",
    "cbo_cli.runs.loading": "cbo_cli.training.loading",
    "cbo_cli.runs.metrics": "cbo_cli.training.metrics",
    "cbo_cli.runs.opening": "cbo_cli.training.opening",
    "cbo_cli.runs.recipe": "cbo_cli.training.recipe",
    "cbo_cli.runs.session": "cbo_cli.training.session",
    "cbo_cli.runs.snapshots": "cbo_cli.training.snapshots",
    "cbo_cli.runs.summary": "cbo_cli.training.summary",
    "cbo_cli.runs.trainer": "cbo_cli.training.trainer",
    "cbo_cli.runs.trees": "cbo_cli.storage.trees",
    "cbo_cli.simulator": "cbo_cli.campaigns.simulators",
    "cbo_cli.storage.problem_file": "cbo_cli.problems.problem_file",
    "cbo_cli.trade_off": "cbo_cli.training.trade_off",
    "cbo_cli.verdicts": "cbo_cli.terminal.checks",
    "core.belief.assembly": "core.belief.scm.assembly",
    "core.belief.axes": "core.belief.mechanism.basis",
    "core.belief.candidates": "core.belief.graph.candidates",
    "core.belief.causal": "core.belief.scm.drawing",
    "core.belief.chains": "core.belief.graph.chains",
    "core.belief.compiled": "core.belief.light",
    "core.belief.confounding": "core.belief.mechanism.confounding",
    "core.belief.discrepancy": "core.belief.gp.discrepancy",
    "core.belief.families": "core.belief.graph.family_scores",
    "core.belief.graphs": "core.belief.graph.graphs",
    "core.belief.knowledge": "core.belief.graph.knowledge",
    "core.belief.lattice": "core.belief.graph.lattice",
    "core.belief.layout": "core.belief.mechanism.design",
    "core.belief.mechanisms": "core.belief.mechanism.fitting",
    "core.belief.process": "core.belief.gp.process",
    "core.belief.regression": "core.belief.graph.regression",
    "core.belief.ridge": "core.belief.mechanism.ridge",
    "core.belief.screening": "core.belief.graph.forward_selection",
    "core.belief.structure": "core.belief.graph.structure",
    "core.belief.surface": "core.belief.gp.surface",
    "core.belief.waves": "core.belief.mechanism.periodic",
    "core.belief.worlds": "core.belief.scm.samples",
    "core.campaign.settings": "core.space.encoding",
    "core.campaign.space": "core.space.search_space",
    "core.learning.axes": "core.simulation.mesh",
    "core.learning.course": "core.simulation.course",
    "core.learning.episodes": "core.simulation.episodes",
    "core.learning.evaluation": "core.simulation.evaluation",
    "core.learning.rollout": "core.simulation.rollout",
    "core.policy.pool": "core.simulation.pool",
    "core.systems.equations": "core.equations",
    "validation.algorithms.arms": "validation.algorithms.entrants",
    "validation.algorithms.diversity": "validation.algorithms.diversity_cost",
    "validation.gates.weights": "validation.gates.weightings",
    "validation.regret.causal": "validation.regret.ours",
    "validation.regret.networks": "validation.regret.gaussian_networks",
}
# A module as it is called today -> a name that it has lost -> the new one, after "module:" if it left.
NAMES: dict[str, dict[str, str]] = {
    "cbo_cli.campaigns.answers": {
        "option_document": "cbo_cli.campaigns.documents:option_document",
        "findings_document": "cbo_cli.campaigns.documents:findings_document",
        "in_knob_order": "cbo_cli.campaigns.wording:in_knob_order",
    },
    "core.belief.data": {"spread_out": "subsample", "chunks": "core.belief.long_logs:chunks"},
    "core.belief.graph.candidates": {"Sizes": "core.priors:CandidateCounts"},
    "core.belief.graph.family_scores": {
        form: f"core.belief.graph.evidence:{form}"
        for form in ("FAINT", "STRAIGHT", "GENTLE", "CURVED", "INTERACTING")
    },
    "core.belief.gp.discrepancy": {"Terrain": "KnobSummary"},
    "core.belief.mechanism.basis": {"Axes": "Bases", "Axis": "Basis", "axes_of": "bases_of"},
    "core.belief.mechanism.ridge": {"trust": "robust_weights"},
    "core.belief.scm.drawing": {"draw_worlds": "draw_samples"},
    "core.belief.scm.samples": {"Worlds": "Samples", "scatter": "run_variance"},
    "core.space.encoding": {
        "to_points": "core.campaign.by_belief:to_points",
        "to_setting": "core.campaign.by_belief:to_setting",
        "past_points": "core.campaign.past:past_points",
        "latest_points": "core.campaign.past:latest_points",
    },
    "core.space.search_space": {
        "space_of": "core.campaign.by_belief:space_of",
        "position": "core.campaign.by_belief:position",
        "random_values": "core.space.sampling:random_values",
        "keep_best": "core.space.sampling:keep_best",
        "random_points": "core.space.sampling:random_points",
        "keys": "core.space.encoding:keys",
    },
}
# Packages that have nothing left in them.
PACKAGES = ("cbo_cli.algorithms", "cbo_cli.classifier", "cbo_cli.formats", "cbo_cli.runs")


def _renamed(module: str, name: str) -> object:
    if name not in NAMES[module]:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    home, _, attribute = NAMES[module][name].rpartition(":")
    return getattr(import_module(home or module), attribute)


class _WithOldNames(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["__getattr__"] = partial(_renamed, module.__name__)


class OldNames:
    """A finder and loader for `sys.meta_path`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if name in PACKAGES or name in MODULES:
            return ModuleSpec(name, self, is_package=name in PACKAGES)  # type: ignore[arg-type]
        if name in NAMES and (spec := PathFinder.find_spec(name, path)) and spec.origin:
            spec.loader = _WithOldNames(name, spec.origin)
            return spec
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in MODULES:
            sys.modules[module.__name__] = import_module(MODULES[module.__name__])
