// Package scenarios holds the black-box tests of corral's promises, each written
// once for net/http and gin. The packages beneath it are their rigs, and the
// tests that need servers of their own.
package scenarios
