# Twenty agents with unequal noise run LMS. How much do they gain by diffusion, in either order?
#
# The curves are the mean squared deviation (MSD) in dB, with the exact theory as thin lines.
# The figure by agent shows the steady state, from step 600 on.
steps: 1000
replicates: 200
record_every: 5
graph: {kind: geometric, agents: 20}
weights: relative_degree
data:
  kind: linear
  theta: [0.5, -0.5, 0.5, -0.5]
  sigma_x: {kind: spread, low: 1.2, high: 0.8}
  sigma_noise: {kind: spread, low: 0.1, high: 0.5}
protocol: {kind: diffusion_lms, step_size: 0.02}
plot: {x: step, y: average_mse, db: true, from_step: 600}

sweep:
  protocol:
    - {kind: diffusion_lms, step_size: 0.02, stop: 0, label: Alone}
    - {kind: diffusion_lms, step_size: 0.02, order: cta, label: CTA}
    - {kind: diffusion_lms, step_size: 0.02, order: atc, label: ATC}
