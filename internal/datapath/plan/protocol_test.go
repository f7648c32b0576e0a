package plan_test

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"slices"
	"testing"

	"github.com/copse/copse/internal/datapath/plan"
	"github.com/copse/copse/internal/transport/handshake"
)

// pinnedVersion is the protocol version that the definitions' digests belong to.
const pinnedVersion = 2

// digests hashes each collective's plans, and the sizes at which it changes plan.
func digests() map[plan.Collective]string {
	hashes := map[plan.Collective]hash.Hash{}
	for _, size := range []int{1, 2, 3, 4, 5, 8, 13, 16, 17, 32, 33} {
		for _, spec := range plan.Specs(size) {
			h := hashes[spec.Collective]
			if h == nil {
				h = sha256.New()
				hashes[spec.Collective] = h
				fmt.Fprintln(h, spec.Collective, spec.Collective.Thresholds())
			}
			// The added layout has a host for each member, which reaches the limits on hosts.
			for _, l := range append(slices.Clip(layouts), layout{hosts: 99, run: 1}) {
				for _, p := range buildAll(l.group(size), spec) {
					fmt.Fprintln(h, p.Window, p.Sends, p.Receives)
				}
			}
		}
	}
	all := map[plan.Collective]string{}
	for c, h := range hashes {
		all[c] = fmt.Sprintf("%.6x", h.Sum(nil))
	}
	return all
}

// Members with different plans would exchange frames that look right and give wrong
// results, so the handshake must keep them apart. A changed digest is therefore
// shown only once the version has been raised.
func TestPlansChangeOnlyWithTheProtocolVersion(t *testing.T) {
	t.Parallel()
	raised := handshake.ProtocolVersion != pinnedVersion
	if raised {
		t.Errorf("record any digests that follow, and then set pinnedVersion to %d", handshake.ProtocolVersion)
	}
	for c, digest := range digests() {
		switch {
		case c.Digest() == digest:
		case c.Digest() == "" || raised:
			t.Errorf("the definition of %v needs digest: %q", c, digest)
		default:
			t.Errorf("the plans of %v have changed: raise handshake.ProtocolVersion, and run this test again", c)
		}
	}
}

func TestCollectivesHaveNamesOfTheirOwn(t *testing.T) {
	named := map[string]plan.Collective{}
	for _, spec := range plan.Specs(2) {
		name := spec.Collective.String()
		if other, taken := named[name]; name == "" || taken && other != spec.Collective {
			t.Errorf("the name %q would not tell calls apart", name)
		}
		named[name] = spec.Collective
	}
}
