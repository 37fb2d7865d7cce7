package plan

import (
	"cmp"
	"slices"

	"github.com/swab-gc/swab/internal/kube/object"
	"github.com/swab-gc/swab/internal/report"
)

// verify is the step of swab drained, for one node. It asks only for reads, and is done when it needs no more.
func (s *step) verify() {
	for _, reply := range s.Replies {
		s.take(reply)
	}
	s.Attachments = cmp.Or(s.Attachments, s.listed)
	seen := s.Nodes[s.nodes[0].name]
	node, items := seen.Node, &s.out.Result.Items
	if !node.Spec.Unschedulable {
		*items = append(*items, nodeItem(node.Name, report.Stuck, NotCordoned, "it is not cordoned, so pods can arrive at any time"))
	}
	for _, p := range s.classify(&s.nodes[0], seen) {
		p.warn(&s.out)
		switch {
		case p.action == Refuse:
			p.message = "is still on the node, and a drain would refuse: " + p.message
		case !p.toRemove():
		case terminating(p.pod):
			p.status = s.terminationStatus(p.pod, node)
		case object.Finished(p.pod):
			p.action, p.status = Stay, status{reason: Finished, message: "it has finished"}
		default:
			p.message = "is still on the node"
		}
		*items = append(*items, p.item())
	}
	switch {
	case s.SkipVolumes || slices.ContainsFunc(*items, func(item Item) bool { return item.Kind == KindPod && item.Remains() }):
		s.out.Done = true
	case s.Attachments == nil:
		s.act(Request{Verb: ListAttachments, Node: node.Name})
	case s.Attachments.Err != nil:
		s.out.Done, s.out.Err = true, s.Attachments.Err
	default:
		var volumes []Item
		volumes, s.out.Done, s.out.Err = s.leftAttached(node, seen.Pods)
		*items = append(*items, volumes...)
	}
}
