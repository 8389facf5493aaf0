"""Should the new checkout page replace the old one? The counts are made up."""

import sumrule as sr

VISITS_A_YEAR, PROFIT_A_SALE, COST_OF_SWITCHING = 200_000, 12.0, 15_000.0


@sr.model
def experiment(page, visits, sales):
    page = sr.factor("page", page)
    rate = sr.sample("rate", sr.Beta(2, 38), over=page)
    sr.sample("sales", sr.Binomial(visits, rate[page]), observed=sales)


def profit(action, rate):
    new, old = rate
    if action == "switch":
        return VISITS_A_YEAR * PROFIT_A_SALE * new - COST_OF_SWITCHING
    return VISITS_A_YEAR * PROFIT_A_SALE * old


post = sr.infer(experiment(page=["old", "new"], visits=[2410, 2395], sales=[118, 141]), seed=1)
print("The new page is better with probability", post.prob(lambda rate: rate[0] > rate[1]))
print(post.decide(["keep", "switch"], profit))

# Knowing more is still worth a good deal, so the test runs for a second week.
post = post.update(page=["old", "new"], visits=[2502, 2488], sales=[121, 163], seed=2)
print(post.derive(lift=lambda rate: rate[0] / rate[1] - 1))
decision = post.decide(["keep", "switch"], profit)
print(decision)
