# Fits the models of the EmoSpace report to the tables of this export, and prints them. It writes no file.
#
#   install.packages(c("lme4", "lmerTest"))
#   Rscript analysis/models.R      # or source() it, with the export as the working directory
#
# lme4 fits each mixed model by REML. lmerTest adds the tests, with Satterthwaite's degrees of freedom.
# The p values here are not corrected over outcomes. "boundary (singular) fit" means that a variance
# component is estimated as 0; the term stays in the model, as it does in the report.

# Set to TRUE for a sensitivity analysis without the trials whose timed exposure was interrupted.
exclude_interrupted <- FALSE

suppressPackageStartupMessages(library(lme4))
has_lmertest <- requireNamespace("lmerTest", quietly = TRUE)
if (!has_lmertest) message("lmerTest is not installed, so the mixed models are printed without tests.")
options(contrasts = c("contr.sum", "contr.poly"), width = 160)

script_path <- gsub("~+~", " ", sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)), fixed = TRUE)
export_directory <- if (sys.nframe() == 0 && length(script_path)) file.path(dirname(script_path[1]), "..") else "."

# Every column is read as text, so that 007 stays 007 and a level named NA is not missing.
read_table <- function(name) {
  path <- file.path(export_directory, "data", paste0("description-", name, "_data.csv"))
  read.csv(path, colClasses = "character", na.strings = character(0), check.names = FALSE, encoding = "UTF-8")
}

# Returns the analysed rows of `table` in which each named column has one of the given values.
select_rows <- function(table, ...) {
  selectors <- list(analysed = "1", ...)
  for (column in names(selectors)) table <- table[table[[column]] %in% selectors[[column]], ]
  if (exclude_interrupted) table <- table[!grepl("interrupted", table$flags), ]
  table
}

# Adds each participant's value in `baseline_rows` as `before`, and omits those who have none.
add_baseline <- function(data, baseline_rows) {
  means <- tapply(as.numeric(baseline_rows$value), baseline_rows$participant, mean)
  data$before <- as.vector(means)[match(data$participant, names(means))]
  data[!is.na(data$before), ]
}

# Returns the differences between estimated marginal means, Holm-corrected within each term. In a two-way
# interaction, the first factor is compared at each level of the second.
compare_levels <- function(model, fixed_formula, data) {
  grid <- expand.grid(lapply(data[all.vars(fixed_formula[-2])], function(x) if (is.factor(x)) levels(x) else mean(x)))
  grid_matrix <- model.matrix(fixed_formula[-2], grid)
  is_mixed <- inherits(model, "merMod")
  compare_term <- function(term) {
    factors <- strsplit(term, ":")[[1]]
    if (length(factors) > 2 || term == "before") return(NULL)
    at_levels <- if (length(factors) == 2) as.character(grid[[factors[2]]]) else ""
    pairs <- combn(levels(grid[[factors[1]]]), 2)
    table <- data.frame(term, level = pairs[2, ], minus = pairs[1, ], at = rep(unique(at_levels), each = ncol(pairs)))
    compute_mean <- function(level, at) colMeans(grid_matrix[grid[[factors[1]]] == level & at_levels == at, , drop = FALSE])
    for (row in seq_len(nrow(table))) {
      contrast <- compute_mean(table$level[row], table$at[row]) - compute_mean(table$minus[row], table$at[row])
      table$difference[row] <- sum(contrast * if (is_mixed) fixef(model) else coef(model))
      table$se[row] <- sqrt(drop(contrast %*% as.matrix(vcov(model)) %*% contrast))
      table$df[row] <- if (is_mixed) lmerTest::contest1D(model, contrast)$df else df.residual(model)
    }
    table$p <- 2 * pt(-abs(table$difference / table$se), table$df)
    table$p_holm <- p.adjust(table$p, "holm")
    table
  }
  do.call(rbind, lapply(labels(terms(fixed_formula)), compare_term))
}

# Fits `formula`, prints it with its type III tests and comparisons, and returns all three.
report_model <- function(title, formula, data) {
  cat("\n====", title, "====\n", deparse1(formula), "\n\n")
  data <- droplevels(data[complete.cases(data[all.vars(formula)]), ])
  fixed_formula <- reformulate(grep("|", labels(terms(formula)), fixed = TRUE, invert = TRUE, value = TRUE), "value")
  if ("|" %in% all.names(formula)) {
    fit <- if (has_lmertest) lmerTest::lmer else lmer
    model <- fit(formula, data, control = lmerControl(optimizer = "bobyqa"))
    print(summary(model), correlation = FALSE)
    if (!has_lmertest) return(list(model = model))
    tests <- setNames(as.data.frame(anova(model, type = 3))[3:6], c("df1", "df2", "F", "p"))
  } else {
    model <- lm(formula, data)
    print(summary(model))
    table <- drop1(model, formula, test = "F")[-1, ]
    tests <- data.frame(df1 = table$Df, df2 = df.residual(model), F = table$`F value`, p = table$`Pr(>F)`)
    rownames(tests) <- rownames(table)
  }
  tests <- tests[rownames(tests) != "before", ]
  comparisons <- compare_levels(model, fixed_formula, data)
  cat("\nType III tests:\n")
  print(tests)
  cat("\nDifferences between levels:\n")
  print(comparisons, row.names = FALSE)
  list(model = model, tests = tests, comparisons = comparisons)
}

# Prints and returns the paired t-test of each participant's `value` against `before`.
report_change <- function(title, data) {
  cat("\n====", title, "====\n")
  change <- tapply(data$value - data$before, data$participant, mean)
  print(t.test(change))
}

responses <- read_table("responses")
scores <- read_table("scores")
models <- list()
changes <- list()
