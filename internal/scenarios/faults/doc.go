// Package faults holds the tests that break real Redis servers and real
// processes. With -v they log what the faults cost, for docs/failures.md.
package faults
