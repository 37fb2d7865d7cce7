// This stands in for swab, which takes minutes to compile for a second platform.
package main

var release string

func main() { println(release) }
