package stats

// Purged says what a purge named. Its fields are those of middleware.Purged.
type Purged struct {
	Tags, Paths, Prefixes []string
	All, Expire           bool
}
