"""Heart weight against body weight in male cats (Fisher 1947)."""

import lsq

cats = lsq.datasets.cats()
fit = lsq.ols("Hwt ~ Bwt", cats[cats.Sex == "M"])
print(fit.summary())

print("\n95% intervals for the intercept and the slope:\n", fit.confint())
print("σ², unbiased and by maximum likelihood:", fit.sigma2, fit.sigma2_ml)
print("95% interval for σ²:", fit.sigma2_confint())
print("\nThe heart of another cat of 3 kg:\n", fit.predict_interval({"Bwt": [3.0]}))
print("\nThe most influential cats:\n", fit.influence().nlargest(3, "cooks_d"))
print("\nDo the sexes share a line?\n", lsq.anova(lsq.ols("Hwt ~ Bwt * Sex", cats)))

fit.plot_line().figure.savefig("cats_line.png")
fit.confidence_region().plot().figure.savefig("cats_ellipse.png")
fit.plot().savefig("cats_diagnostics.png")
