// Package mixed tests corral's features together. From each seed it draws a
// world: options, a policy and some pages. It sends three instances overlapping
// requests, purges and cancellations, and then checks every answer against what
// the handler did.
//
//	go test ./internal/scenarios/mixed                       # the usual seeds
//	go test ./internal/scenarios/mixed -seed 1234 -worlds 1  # one world again
//	go test ./internal/scenarios/mixed -for 10m -timeout 0   # seed after seed
//
// A seed fixes the world and each client's requests, but not how they interleave.
// Add -count to meet a rare failure again.
package mixed
