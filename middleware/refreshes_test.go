package middleware

import "testing"

func TestRefreshThatEndsLateLeavesItsSuccessorsKey(t *testing.T) {
	var r refreshes
	key := []byte("key")
	late := r.begin(key)
	late.settle() // as at FillTimeout, with the handler still running
	next := r.begin(key)
	settled := r.of(key)
	late.end()
	select {
	case <-settled:
		t.Fatal("the successor's waiters were released")
	default:
	}
	if r.begin(key) != nil {
		t.Error("the key got a second refresh")
	}
	next.end()
	<-settled
}
