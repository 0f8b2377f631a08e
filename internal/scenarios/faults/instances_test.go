//go:build unix

package faults

import (
	"testing"

	"github.com/corral/corral/internal/scenarios/rig"
)

func TestInstancesOnARedisThatLacksACommand(t *testing.T) {
	for rights, answers := range map[string]bool{"&* +@all -time": true, "resetchannels +@all": false} {
		t.Run(rights, func(t *testing.T) {
			t.Parallel()
			_, connect := restricted(t, rights)
			instances, err := mixed().Start(t, rig.Config{Pods: 2, Connect: connect}).Pods[0].Instances(within(t))
			if err != nil || len(instances) != 2 {
				t.Fatalf("got %v, %v; want two", instances, err)
			}
			rig.Equal(t, "the other has answered", instances[1].Stats != nil, answers)
		})
	}
}
