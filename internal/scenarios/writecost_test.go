package scenarios

import (
	"testing"

	"github.com/corral/corral/internal/scenarios/rig"
)

func TestAWriteRenewsTheLogOnce(t *testing.T) {
	t.Parallel()
	fleet := rig.Frameworks[0].Start(t, rig.Config{Connect: rig.ConnectTo(rig.OwnRedis(t, ""))})
	pod := fleet.Pods[0]
	pod.Do("PUT", "/", "")
	rig.Equal(t, "new records expire", pod.Client.PTTL(t.Context(), fleet.Options.Namespace+":{log}:records").Val() > 0, true)
	before := rig.CommandCalls(pod.Client, "pexpire")
	for range 100 {
		pod.Do("PUT", "/", "")
	}
	rig.Equal(t, "renewals for a write", (rig.CommandCalls(pod.Client, "pexpire")-before)/100, 1) // the rest is heartbeats
}
