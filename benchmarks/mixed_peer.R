# Fit the true multiplicative model with mgcv::bam, on one thread. Usage: Rscript mixed_peer.R ROWS.csv
suppressMessages(library(mgcv))
rows <- read.csv(commandArgs(trailingOnly = TRUE)[1])
rows$lineage <- factor(rows$lineage)
elapsed <- system.time(
  fit <- bam(
    event ~ time + density + s(x, y, k = 100) + s(lineage, bs = "re"),
    family = binomial("cloglog"), data = rows, discrete = TRUE, nthreads = 1
  )
)
terms <- summary(fit, re.test = FALSE)$p.table[c("time", "density"), 1:2]
cat(elapsed[["user.self"]] + elapsed[["sys.self"]], t(terms), 1 / sqrt(fit$sp[["s(lineage)"]]), "\n")
