"""The constants that affect a campaign's answers, as one frozen record.

Vary one with `dataclasses.replace` and pass the record to `Campaign`. The fields may change between versions.
Variances are those of a standardised variable, and docs/model.md describes the models that they belong to.
"""

from dataclasses import dataclass
from typing import NamedTuple

Numbers = tuple[float, ...]


@dataclass(frozen=True)
class DataPriors:
    """How a log is prepared for either model."""

    # No model is exact, and with enough rows every flaw in it would pass for an edge. So observations, and
    # experiments, each count for at most this many rows. All of them still enter the estimates.
    effective_rows: int = 2500
    # A value is a gross outlier if a gap of this many spans of its column's other values separates it.
    outlier_distance: float = 3.0
    outlier_experiment_distance: float = 10.0  # the same for the target of an experiment among observations
    log_scale_decades: float = 2.9  # the span of a knob from which a log scale is likelier before any data
    imputation_sweeps: int = 4  # of the stochastic EM that fills the gaps


class CandidateCounts(NamedTuple):
    """How many candidate regressors a variable has. The likeliest of them may also bend, and interact."""

    straight: int
    curved: int
    interacting: int
    terms: int  # the features of a curved one


class Form(NamedTuple):
    """One hypothesis about the size and the shape of the effects on a variable."""

    probability: float
    # For scoring sets of regressors: the prior standard deviations of the weights, in units of the noise.
    line: float
    curve: float
    product: float
    # For the mechanism, before they are tuned: the variances of a curve's line, trend, three smooth parts and
    # change of slope beyond the data, and those of a pair's plain product and of its curved ones.
    curve_variances: Numbers
    pair_variances: Numbers


FAINT = Form(0.15, 0.3, 0, 0, (0.03, 0.01, 0.002, 0.002, 0.0003, 0.003), (0, 0))
STRAIGHT = Form(0.3, 2.0, 0, 0, (0.25, 0.03, 0.003, 0.002, 0.0005, 0.01), (0, 0))
GENTLE = Form(0.15, 0.55, 0.55, 0, (0.003, 0.05, 0.15, 0.25, 0.008, 0.003), (0.004, 0.0005))
CURVED = Form(0.2, 2.0, 2.0, 0, (0.005, 0.1, 0.3, 0.45, 0.02, 0.005), (0.01, 0.001))
INTERACTING = Form(0.2, 1.5, 1.5, 1.5, (0.005, 0.1, 0.2, 0.25, 0.01, 0.005), (0.12, 0.01))


@dataclass(frozen=True)
class GraphPriors:
    """The causal order, and each variable's regressors. See `core.belief.graph.regression`."""

    forms: tuple[Form, ...] = (FAINT, STRAIGHT, GENTLE, CURVED, INTERACTING)
    form_concentration: float = 8.0  # of the Dirichlet prior on how common each form is in one system
    # For the causal order, the shapes of curves count for at most this many observations, and the evidence
    # that an order needs few edges is raised to this power.
    shape_rows: float = 10.0
    sparsity_power: float = 0.7
    coarsening_rows: float = 1500.0  # For choosing regressors, observations never count for more than this.
    shift_scale: float = 0.4  # the standard deviation of the change in a slope when its variable is set
    covered_sds: float = 2.0  # Where it is set farther than this from its mean, the slope may change again,
    beyond_factor: float = 5.0  # by this multiple of `shift_scale`.
    noise_freedom: float = 3.0  # of the prior on the ratio of the experiments' noise to the observations'
    # A target is a response by choice: it is less likely than others to be a cause, and a large graph holds
    # less against its parents.
    target_as_cause: float = -1.2  # log odds
    target_graph_share: float = 0.3
    knob_first: float = 1.0  # log odds that a knob precedes the target: it is chosen, and the result follows
    heavy_kurtosis: float = 5.0  # A column's tails are compressed beyond this kurtosis.
    tail_bend: float = 1.5  # That starts this many robust standard deviations from its median.
    target_candidates: CandidateCounts = CandidateCounts(12, 6, 4, 6)
    small_graph_candidates: CandidateCounts = CandidateCounts(6, 4, 3, 4)  # for up to 12 variables
    large_graph_candidates: CandidateCounts = CandidateCounts(9, 4, 3, 4)
    most_labels: int = 128  # The levels of a categorical variable share features beyond this number.
    label_features: int = 12  # the same for its slopes, and in the screening
    # Products with labels are many, so each has this share of the standard deviation of a product of numbers.
    label_product_share: float = 0.4
    serial_probability: float = 0.05  # that a variable's noise carries over from run to run
    declared_serial_probability: float = 0.25  # the same when the problem gives the `order`
    serial_suspicion: float = 0.2  # the probability, at a first look, from which the family scores decide
    trend_variance: float = 0.5  # of the straight and the quadratic trend that serial noise may have
    serial_rows: int = 12  # the fewest on which serial noise is considered
    screening_rows: int = 1500  # the most on which candidates are chosen
    exact_up_to: int = 12  # With more variables, orders are sampled and not summed.
    chains: int = 32  # of that sampler
    sweeps: int = 8


@dataclass(frozen=True)
class ConfoundingPriors:
    """Hidden causes, and the kinds of link. See `core.belief.mechanism.confounding`."""

    spurious: float = 0.12  # the probability that a hidden cause makes all of a regressor's curve
    biased: float = 0.12  # that one makes a part of it
    visible_share: float = 0.15  # what is left of those two where an instrument vouches for the link
    # Their odds grow by this multiple for each other regressor that is adjacent to the link's variable.
    triangle_factor: float = 2.0
    # The log odds that the links of two adjacent regressors are both confounded, or neither.
    agreement: float = 1.2
    masked: float = 0.04  # that one cancels the effect of a knob which seems to have none
    beyond: float = 0.2  # that a knob's curve changes course where no observation lies
    dormant: float = 0.08  # that a knob which seems to do nothing acts there
    masking_knobs: float = 4.0  # More idle-seeming knobs than this share out `masked` and `dormant`.
    shift_sds: Numbers = (0.4, 1.3)  # of the slope that a weak hidden cause adds, and a strong one
    beyond_sd: float = 1.0  # of the change of course
    # The experiments' noise as a multiple of the observations', apart from what hidden causes add.
    noise_factors: Numbers = (0.5, 1.0, 2.5, 8.0, 60.0)
    noise_probabilities: Numbers = (0.1, 0.72, 0.13, 0.04, 0.01)


@dataclass(frozen=True)
class MechanismPriors:
    """How a variable follows from its regressors. The variances of its curves depend on its `Form`."""

    intercept_variance: float = 4.0
    length_scales: Numbers = (2.0, 1.0, 0.5)  # of a curve's three smooth parts
    variance_inertia: float = 0.7  # A variance moves once the data determine about this many of its weights.
    noise_variance: float = 0.1  # the prior guess, which is worth one row
    drift_trend_variance: float = 4.0  # of a straight drift from the first run to the last
    outlier_distance: float = 6.0  # from the fit, in robust standard deviations of the residuals
    outlier_gap: float = 2.0  # and as a multiple of the largest ordinary residual
    tuning_rows: int = 1000  # the most on which the variances are tuned
    usual_share: float = 0.3  # of the drawn graphs, which must use a feature for its variance to be tuned
    most_products: int = 400  # columns in one mechanism


@dataclass(frozen=True)
class NetworkPriors:
    """The network of Gaussian processes that models a designed campaign.

    A pair is the mean and standard deviation of a normal prior. The given variables are the knobs, the
    context and the categorical columns. `cbo benchmark priors` fits those that `validation.priors` lists.
    """

    # Prior probabilities of a variable's parents.
    no_parent: float = 0.12  # that nothing in the log affects it
    no_given_parent: float = 0.3  # that no given variable is a parent
    target_without_intermediates: float = 0.4  # that no measured column is a parent of the target
    column_without_intermediates: float = 0.7  # the same for any other measured column
    usual_parents: float = 6.0  # k given, or measured, parents have the weight 1 / (1 + (k / this)^2)
    drift_probability: float = 0.03  # that time is a parent
    ordered_drift_probability: float = 0.2  # the same where the problem names an `order`
    context_log_odds: float = 2.2  # added for a categorical context, which the user expects to matter
    copy_as_cause: float = 0.1  # that a column which merely mirrors the target is its cause
    predictor_as_cause: float = 0.3  # that a predictor of the target which is no bottleneck is its cause

    # The kernel.
    noise_log_odds: Numbers = (-2.8, 2.4)  # of the noise's share of the variance
    joint_log_odds: Numbers = (0.35, 1.6)  # of the joint process's share of the rest
    log_size_sd: float = 0.75  # of the log of one parent's main effect, relative to the others'
    # The log of the inverse squared length scale that two parents share. It falls with the root of their
    # number.
    log_rate: float = -0.45
    number_roughness: Numbers = (-0.05, 0.8)  # what a numeric parent adds to that
    label_roughness: Numbers = (1.25, 0.8)  # and a categorical one
    rate_by_size: float = 0.8  # A parent also adds this multiple of the log of its main effect.
    # The log odds of the curve's share of a main effect: their usual value, and their slope on the roughness.
    curve_log_odds: Numbers = (0.3, 1.9)
    # The log odds of the share of a label that its descriptors give. They are lower by the gap in its main
    # effect, and higher in the joint process: alike labels are mostly alike under alike conditions.
    described_log_odds: Numbers = (0.0, 2.5)
    described_gap: float = 2.0
    single_descriptor: float = 0.1  # the probability that one more descriptor stands out from the rest
    descriptor_variance: float = 0.3  # of its effect
    beyond_variance: float = 0.25  # of a change of course where a knob or a context goes beyond its data
    level_variance: float = 1.0  # of the constant term
    scale_freedom: float = 4.0  # the degrees of freedom of the inverse-gamma prior on the total variance
    # With more given variables than this, all may have small linear effects without counting as parents.
    dense_beyond: int = 8
    dense_threshold: float = 0.5  # They do when a standard normal hyperparameter exceeds this.

    # Related tasks; see `core.belief.network.tasks`.
    loading: Numbers = (1.1, 0.5)  # the inverse hyperbolic tangent of the labels' usual loading
    loading_spread: float = 0.5  # of one label's about that
    task_log_level: Numbers = (-1.65, 1.5)  # the log variance of the labels' own levels
    task_scale_sd: float = 0.35  # of the log of a label's scale
    task_noise_sd: float = 1.2  # of the log of its noise variance, beyond what its scale gives
    campaign_sds: Numbers = (0.7, 2.5)  # those two for a related log, which may be a simulator's
    blur: float = 0.05  # the noise that is added to other contexts' results, as a share of their spread
    least_likeness: float = 0.25  # A label with a weaker correlation, of either sign, is left out.
    least_pooled_likeness: float = 0.45  # the same among observations, where it must be positive

    # The likelihood.
    unwarped_probability: float = 0.5  # that the target is modelled without a transformation
    warp_widths: Numbers = (0.4, 0.08)  # where a warp turns logarithmic, as shares of the response's range
    tolerated_skewness: float = 1.2  # An intermediate that is more skewed is warped.
    most_latent_variance: float = 40.0  # the cap on the latent variance of a probit model
    uneven_noise_probability: float = 0.1  # that the target's noise varies with one of the numeric knobs
    noise_slope_sd: float = 1.5  # of its log variance, for each standard deviation of that knob

    outlier_score: float = 5.0  # an outlier's least leave-one-out residual, in robust standard deviations
    outlier_gap: float = 1.6  # the same as a multiple of the largest residual that is kept
    # Divides the log Bayes factor for a column's coming after the target. It grows by 1 for every 40 nats
    # that the target adds to that column's evidence.
    direction_temperature: float = 2.0
    effect_log_odds: float = 0.5  # added to the result, since a false cause is the worse mistake

    # Computation.
    most_columns: int = 8  # measured columns in the network; the graph's scores pick them if there are more
    chains: int = 8  # in a run of the sampler; the target gets up to three times as many
    doublings: int = 4  # the most, of a reported answer's chains until two runs agree; fewer in a long log
    steps: int = 40  # of each chain; reported answers take half as many again, and long logs fewer
    steps_per_regressor: int = 2  # further steps for each possible parent
    chain_rows: int = 200  # the most rows that the chains see
    anchors: int = 400  # inducing points, used beyond this many rows, or beyond 2,000 with no intermediates


class Effort(NamedTuple):
    """How much work the search over settings does. See `core.acquisition.optimize.search`."""

    rounds: int  # of local search about the best points
    gradient_rounds: int  # how many of the last rounds also try steps along the gradient
    neighbours: int  # variations on each best point, in each round
    draws: int = 6  # random settings that are scored before the first round
    kept: int = 6  # the best points that enter the shortlist, for each UCB coefficient


@dataclass(frozen=True)
class DecisionPriors:
    """How settings are chosen from a fitted model.

    Gains, penalties and effects are in standard deviations of the variable concerned. A UCB coefficient is
    the k of the upper confidence bound mean + k * sd.
    """

    ucb_coefficients: Numbers = (0.0, 1.0, 2.5)  # The search maximises the bound for each of these.
    # The UCB coefficient of the recommendation. It is negative because the highest of many uncertain
    # estimates tends to be too high.
    recommendation_coefficient: float = -0.5
    # The penalty for setting an optional knob of average cost. It is enough to drop knobs that do nothing.
    knob_penalty: float = 0.008
    # The same under a budget, where it is enough to prefer the cheaper of two similar experiments.
    knob_penalty_under_budget: float = 0.05
    # The penalty that a policy sees for breaking a limit, and again for each standard deviation beyond it.
    limit_penalty: float = 4.0
    failure_penalty: float = 1.0  # A failed run counts as this much worse than the worst result so far.
    same_experiment: float = 0.06  # Settings closer than this share of every range count as one experiment.
    # A suggestion that is this close to a measured setting merely repeats it, and a logged value that is this
    # close to an allowed one was planned as that.
    same_run: float = 0.01
    # The settings of a batch differ by this share of some knob's range, for as long as such settings are
    # plausible.
    batch_spacing: float = 0.2
    # A setting is plausible if its bound with this UCB coefficient reaches the best mean.
    plausible_coefficient: float = 1.0
    # A forecast with a larger posterior standard deviation is a mere guess. It is passed over if 95% of its
    # draws fall short of its mean + sd, and as the best mean of a batch it is discounted as a recommendation
    # is.
    wide_sd: float = 1.0
    # An end of a knob's range is uncovered if it lies this many standard deviations beyond its observations.
    # A setting there is worth a look only while its forecast's sd is this share of one run's noise, or more.
    uncovered_distance: float = 0.5
    telling_sd: float = 0.35
    # A recommendation sets a knob if that helps with this probability, or if the experiments rest on it.
    likely_help: float = 1 / 3
    idle_effect: float = 0.05  # A knob is idle if it moves no expected output by this much.
    spare_knobs: int = 3  # An experiment may set this many idle knobs, in order to test them.
    # A designed campaign follows a space-filling design until it has this many rows, or more rows than knobs.
    first_design_rows: int = 5
    # A guess is good to about this share of its knob's range. With one knob and no runs, missing it costs the
    # pull, which has fallen to 1/e when the runs outnumber the knobs by `guess_runs`.
    guess_width: float = 0.2
    guess_pull: float = 1.5
    guess_runs: int = 2
    # The reference point of the hypervolume lies this share of an objective's range below its worst row.
    reference_margin: float = 0.1
    pareto_options: int = 12  # the most options that are listed from a Pareto front
    # A front omits an option that gains less than the first number over another option in every objective,
    # and loses more than the second in some objective.
    worst_trade_off: Numbers = (0.02, 1.0)
    usual_trials_left: int = 10  # The policy assumes that this many trials are left, unless it is told.
    # The search for the next experiment, in a log that is not designed.
    causal_effort: Effort = Effort(rounds=3, gradient_rounds=1, neighbours=10)
    # The same in a designed campaign.
    network_effort: Effort = Effort(rounds=5, gradient_rounds=4, neighbours=25, draws=256, kept=12)
    # The search for the recommendation. It takes its `draws` from one of the two above.
    recommendation_effort: Effort = Effort(rounds=10, gradient_rounds=8, neighbours=30)


@dataclass(frozen=True)
class ExplanationPriors:
    """When an effect is claimed, and when a campaign is advised to stop."""

    # A rise or fall is claimed if it has this probability of being at least half its expected size. For a
    # normal posterior that is a 95% probability of its sign.
    likely_effect: float = 0.8
    least_turn: float = 0.1  # A turn in a curve must be this share of the effect to make a peak or a dip.
    sure_path: float = 0.8  # A causal path is named from this probability.
    # If a second path has this probability, the direction of the total effect is not ascribed to the first.
    rival_path: float = 0.3
    least_interaction: float = 0.02  # the smallest that is listed, in standard deviations of the target
    # The default tolerance is the noise, clipped to these multiples of the target's standard deviation. For a
    # stop, a stated tolerance also counts for no more than the second.
    tolerance_bounds: Numbers = (0.05, 0.5)
    # A stop needs this probability that the remaining gain is within the tolerance.
    stop_probability: float = 0.9
    fewest_rows: int = 12  # A stop needs this many measurements of each objective and limited variable.
    rows_per_knob: int = 3  # It also needs this many measurements of the target for each knob.
    least_covered: float = 0.33  # A stop needs the runs to span this share of each knob's allowed range.
    fewest_labels: int = 5  # A stop may leave labels of a knob untried only if this many others were tried.


@dataclass(frozen=True)
class ValidationPriors:
    """How a model is cross-validated, and what it must reach to pass."""

    folds: tuple[int, ...] = (10, 5, 3, 2)  # the number of folds, from the shortest logs to the longest
    # Beyond each of these numbers of rows, the next number of folds applies.
    fold_rows: tuple[int, ...] = (24, 400, 2000)
    first_share: float = 0.3  # In time order, this share of the runs is only trained on and never forecast.
    most_forecasts: int = 2000  # If more rows are held out, only a sample of this size is forecast.
    fewest_groups: int = 5  # the fewest distinct settings, or failing that rows, that can be cross-validated
    # From this many experiments among observations, the coverage of their intervals is checked separately.
    fewest_experiments: int = 10
    # A measured column counts as a cause of a knob if the edges between them have this probability.
    confounder_probability: float = 0.8
    knob_score: float = 2.33  # the t statistic from which the knobs count as improving a forecast
    least_coverage: float = 0.85  # The 90% intervals are too narrow if their coverage is clearly below this.
    # However few the rows, intervals that were seen to hold less than this share are of no use. Nor, however
    # many the rows, is a model with a lower R², whose errors are within about 5% of those of the mean.
    useful_coverage: float = 0.7
    useful_r2: float = 0.1


@dataclass(frozen=True)
class WindowPriors:
    """How sure an operating window is, and how experiments are chosen to widen one."""

    # With the posterior probability `assurance`, the true chance at a window's worst point falls short of the
    # stated one by no more than `shortfall` times its distance from 0 or 1. So for 0.9 it is at least 0.85.
    assurance: float = 0.9
    shortfall: float = 0.5
    spare_rows: int = 3  # A window needs this many more measurements than knobs, or nothing shows the noise.
    # A context's runs have kept away from some values if chance would leave that gap less often than this.
    clear_gap: float = 0.01
    uncorrelated_rows: float = 2.0  # the weight of the prior that the outputs' noises are independent
    poisson_rows: float = 4.0  # that of the prior that a count's variance equals its mean
    # Experiments aim at the window that the runs to come would give, if they turned out better than expected
    # by this many standard deviations. They take the first of these that leaves some room.
    optimism: Numbers = (0.5, 1.0, 1.5, 2.0, 2.5)


@dataclass(frozen=True)
class Priors:
    data: DataPriors = DataPriors()
    graph: GraphPriors = GraphPriors()
    mechanism: MechanismPriors = MechanismPriors()
    confounding: ConfoundingPriors = ConfoundingPriors()
    network: NetworkPriors = NetworkPriors()
    decision: DecisionPriors = DecisionPriors()
    explanation: ExplanationPriors = ExplanationPriors()
    validation: ValidationPriors = ValidationPriors()
    window: WindowPriors = WindowPriors()


PRIORS = Priors()
