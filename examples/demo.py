"""How much of a poison kills half of the beetles?

Flour beetles were exposed for five hours to gaseous carbon disulphide. The data are from C. I. Bliss (1935),
"The calculation of the dosage-mortality curve", Annals of Applied Biology 22, 134-167.
"""

import numpy as np

import sumrule as sr

LOG_DOSE = [1.6907, 1.7242, 1.7552, 1.7842, 1.8113, 1.8369, 1.8610, 1.8839]  # log10 of mg per litre
EXPOSED = [59, 60, 62, 56, 63, 59, 62, 60]
KILLED = [6, 13, 18, 28, 52, 53, 61, 60]


@sr.model
def beetles(log_dose, exposed, killed):
    centre = np.mean(log_dose)
    level = sr.sample("level", sr.Normal(0, 5))
    slope = sr.sample("slope", sr.Normal(0, 100))
    sr.sample("killed", sr.Binomial(exposed, logit=level + slope * (log_dose - centre)), observed=killed)
    sr.track("median_lethal_dose", 10 ** (centre - level / slope))


if __name__ == "__main__":
    post = sr.infer(beetles(LOG_DOSE, EXPOSED, KILLED), seed=1)
    print(post)

    low, high = post["median_lethal_dose"].interval(0.95)
    below = post.prob(lambda median_lethal_dose: median_lethal_dose < 60)
    print(f"\nThe dose that kills half lies between {low:.1f} and {high:.1f} mg/l, with probability 0.95.")
    print(f"The probability that it is under 60 mg/l is {below}.")
