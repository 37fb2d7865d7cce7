# Reads the output of go test -short -cover -v. Prints what was skipped and what failed, and fails
# unless every test has passed and each of the packages has the minimum coverage.
/^skip\t/ { print; next }
/^ok  \t/ { coverage["." substr($2, length(module) + 1)] = $5 + 0; output = ""; next }
/^FAIL\t/ { print output $0; output = ""; failed = 1; next }
!/^\t.*\tcoverage: |^ *(=== |--- PASS)/ { output = output $0 "\n" }
END {
	count = split(packages, wanted)
	for (i = 1; i <= count; i++) {
		name = wanted[i]
		passed = (name in coverage) && coverage[name] >= minimum
		result = (name in coverage) ? coverage[name] "% of statements covered, and " minimum "% are needed" : "has failed, has no tests, or does not exist"
		printf "%s\t%s\t%s\n", passed ? "ok" : "FAIL", name, result
		failed += !passed
	}
	exit (failed > 0)
}
