# Reads the output of go test -short -cover -v. Prints what was skipped, and fails unless each of
# the packages has passed with the minimum coverage.
$1 == "skip" { print }
$1 == "ok" && $4 == "coverage:" { coverage["." substr($2, length(module) + 1)] = $5 + 0 }
END {
	count = split(packages, wanted)
	for (i = 1; i <= count; i++) {
		name = wanted[i]
		passed = (name in coverage) && coverage[name] >= minimum
		result = (name in coverage) ? coverage[name] "% of statements covered, and " minimum "% are needed" : "does not exist, or has no tests"
		printf "%s\t%s\t%s\n", passed ? "ok" : "FAIL", name, result
		failed += !passed
	}
	exit (failed > 0)
}
