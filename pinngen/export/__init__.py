"""Takes a solution elsewhere: to tables, ParaView, torch.export and notebooks."""
