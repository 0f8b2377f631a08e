// Package corral is the root of an HTTP response cache for net/http and gin that
// stops cache stampedes. It holds only the black-box tests of corral's promises:
// the API is in [github.com/corral/corral/middleware].
package corral
