"""Conventions of the public data sets, as the published tables use them. Organs are listed from label 1."""

SYNAPSE_ORGANS = ["aorta", "gallbladder", "left kidney", "right kidney", "liver", "pancreas", "spleen", "stomach"]
SYNAPSE_WINDOW = [-125.0, 275.0]
ACDC_ORGANS = ["right ventricle", "myocardium", "left ventricle"]
