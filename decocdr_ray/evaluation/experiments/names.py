"""The experiments by name. The command line reads this, so it imports nothing."""

EXPERIMENTS = {
    "domains": "which local domains are worth having",
    "privacy": "the gain with no report, at several epsilons, and with exact reports",
    "recipe": "the paper's own recipe against these settings",
    "table2": "the paper's baselines, and slates of 10, 20 and 50",
    "table1": "MRM against KNN by support size",
    "fig4": "the GFE against a plain VAE",
    "fig5": "MetaRM against NaiveRank by share of samples",
    "fig6": "one user's list before and after",
    "fig8": "the spread over categories",
}
DEFAULT_EXPERIMENTS = ("domains", "privacy", "recipe", "fig6", "fig8")
